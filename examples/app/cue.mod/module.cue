module: "example.com/app"
language: version: "v0.16.0"
