contact: billing@example.com
