"""What compiled hot loops are made of: the decorator, its cache on disk, and vector arithmetic."""
