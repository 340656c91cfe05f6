"""Episodes that someone else played: read from tables, and written to them."""
