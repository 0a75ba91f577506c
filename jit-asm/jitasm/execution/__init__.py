"""What a thread really executed, instruction by instruction: counts, simulator traces, and loads that meet stores."""
