"""All of Ray Core and Ray Data: members, the coordinator, placement and the shards."""
