"""Private: the SVG shapes and charts that checks and reports draw with."""
