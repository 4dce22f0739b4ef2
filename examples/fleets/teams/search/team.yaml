contact: search@example.com
