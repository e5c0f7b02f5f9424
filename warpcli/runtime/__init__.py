"""What a running job has around it: its context, memory, threads, progress, limits and cluster."""
