package shop

settings: {environment: "production", replicas: 3}
