"""Opening archives as they stream, for the searches of requests and of replies."""
