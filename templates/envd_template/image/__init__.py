"""From a container image to a disk, running nothing of the image."""
