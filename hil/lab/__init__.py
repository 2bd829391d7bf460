"""Private: the boards. Inventory, connections, leases, health and recovery. It knows nothing of checks."""
