"""Integer convolutions, written once over `InstructionSet`."""
