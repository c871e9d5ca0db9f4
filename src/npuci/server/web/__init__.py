"""Shows the server: its pages, its JSON API, its webhooks and who may use them."""
