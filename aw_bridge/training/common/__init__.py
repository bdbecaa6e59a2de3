"""What the training of agents and of world models share: TRL's trainers, checkpoints and samplers."""
