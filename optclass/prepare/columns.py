from optclass.core.columns import coded_table  # noqa: F401
