"""Text, JSON, LaTeX and plots of results that other layers computed."""
