"""What is found out about a job or its result: warnings, alignment scores, conventions and previews."""
