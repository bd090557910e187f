"""One recurrent layer on random inputs."""
