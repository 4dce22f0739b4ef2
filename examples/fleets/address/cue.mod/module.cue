module: "example.com/address"
language: version: "v0.16.0"
