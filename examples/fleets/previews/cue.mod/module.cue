module: "example.com/previews"
language: version: "v0.16.0"
