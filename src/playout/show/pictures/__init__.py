"""Results as Matplotlib figures. They are made without pyplot, and so need no screen."""
