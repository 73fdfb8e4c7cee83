apiVersion: v2
name: paynopay
description: Workers that decide whether to pay a debit into overdraft, and their review console
version: 0.1.0
kubeVersion: ">=1.27.0-0"
