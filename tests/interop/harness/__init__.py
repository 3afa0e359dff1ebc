"""What the interop tests share: processes, a broker, plant servers and the two programs under test."""
