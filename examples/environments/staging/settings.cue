package shop

settings: {environment: "staging", logLevel: "debug"}
