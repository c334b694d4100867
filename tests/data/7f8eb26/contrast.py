from framegauge import quality


class Contrast(quality.FrameMetric):
    name = "contrast"

    def value(self, rgb):
        return rgb.std() / 255
