apiVersion: v2
name: paynopay
description: Services that decide whether to pay a debit into overdraft, on your own Kafka and Redis
version: 0.2.0
kubeVersion: ">=1.27.0-0"
