"""The experiments of Sutton and Barto's chapter 5, run through the public API."""
