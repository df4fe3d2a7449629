"""Labels as outlines. Each format is read into one kind of geometry, and only that is rasterised."""
