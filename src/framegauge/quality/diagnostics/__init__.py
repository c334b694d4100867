"""What is watched in every video, whatever the suite. It needs no network, and changes no score."""
