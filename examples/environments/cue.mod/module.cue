module: "example.com/environments"
language: version: "v0.16.0"
