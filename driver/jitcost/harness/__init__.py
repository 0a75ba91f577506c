"""The page server and the pipe: commands in, answers out."""
