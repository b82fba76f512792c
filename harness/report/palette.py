"""Mid-tone colours, so that one image with a clear background suits light and dark pages."""

INK, BLUE, ORANGE, GREEN, PURPLE, RED = "#747c86", "#2f81f7", "#cc6d14", "#1f9d6b", "#a371f7", "#e5534b"
