"""The searches that prove a maximum of the likelihood global."""
