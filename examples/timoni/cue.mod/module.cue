module: "example.com/timoni"
language: version: "v0.16.0"
