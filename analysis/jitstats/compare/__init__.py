"""Sets results side by side. Nothing is ever pooled."""
