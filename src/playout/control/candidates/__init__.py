"""What policy search and tuning share: they judge whole policies by their episodes' returns."""
