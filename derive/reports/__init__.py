"""Results and derivations as text, LaTeX, Markdown and plots."""
