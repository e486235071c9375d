"""The best columns for logistic regression: at most so many, or those of the least AIC or BIC."""
