"""The `Model` that a fit returns, and its file."""
