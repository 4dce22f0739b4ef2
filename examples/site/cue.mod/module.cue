module: "example.com/site"
language: version: "v0.16.0"
