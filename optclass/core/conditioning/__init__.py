"""The one conditioning of columns, which every family uses so that preparing a table never changes its problem.

``shift`` moves a column that lies far from 0, exactly and before anything is scaled. ``rounding`` says how far each
value can be trusted, and ``hull`` uses that to tell the columns that repeat others from those that only nearly do.
``scores`` evaluates a linear rule from the same origin, with the same result for a row in any batch.
``spread`` measures columns, with or without their huge values.
"""
