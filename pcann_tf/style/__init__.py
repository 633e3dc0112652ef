"""AdaIN style transfer (Huang and Belongie 2017), for the texture test."""
