"""The soak's policy: the benchmarks', which pays small cheques and caps their fees, and more."""

from ops.bench import workload

# The traffic is dated long ago, so a fee's clock follows as soon as it has had these seconds.
POLICY = f"""
late_posting_seconds = 3
{workload.POLICY.read_text()}
[[fee]]
id = "paid-transfer"
item_type = "transfer"
on = "pay"
amount_minor = 2_00
grace_business_days = 1

[[rule]]
id = "witness"
when = 'item_type == "to_review"'
action = "review"
mandatory = true
"""
