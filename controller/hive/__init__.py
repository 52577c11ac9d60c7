"""Following the custodians' decisions while the service goes on."""
