"""The functions of `import retort`. Each takes the options of its command as keywords."""
