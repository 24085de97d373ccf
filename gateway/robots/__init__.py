"""robots.txt and usage signals."""
