"""What the commands share: opening inputs, setting up, describing the job, and writing outputs."""
