"""Emulators of the cloud stores, and a proxy that watches and spoils their traffic."""
