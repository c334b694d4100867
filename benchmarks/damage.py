"""Edits that give a real clip the defects of generated videos."""

import cv2
import numpy as np
import skimage.data

SEAM_PERIOD = 16


def creeping(change):
    """Turn an edit of one frame into damage that starts a fifth of the way in and reaches full strength at the end."""

    def damage(frames, strength):
        levels = strength * np.clip(np.linspace(-0.25, 1, len(frames)), 0, 1)
        return [change(frame, level) if level else frame for frame, level in zip(frames, levels, strict=True)]

    return damage


def jumps(frames, share):
    """Make the picture jump sideways by this fraction of its width at the start of each chunk."""
    shift = round(share * frames[0].shape[1])
    return [_shifted(frame, shift * (number // SEAM_PERIOD % 2)) for number, frame in enumerate(frames)]


def _shifted(frame, pixels):
    return cv2.copyMakeBorder(frame[:, pixels:], 0, 0, 0, pixels, cv2.BORDER_REFLECT)


def flashes(frames, levels):
    """Brighten the start of each chunk after the first, with a flash that halves in every frame."""
    return [frame + levels * 0.5 ** (n % SEAM_PERIOD) * (n >= SEAM_PERIOD) for n, frame in enumerate(frames)]


def flicker(frames, levels):
    """Add a random brightness offset to each frame, with a standard deviation of `levels`."""
    random = np.random.RandomState(0)
    return [frame + levels * random.randn() for frame in frames]


def cast(frame, levels):
    """Add a magenta colour cast to a frame."""
    return frame + levels * np.array([0.6, -0.5, 1], np.float32)


def saturate(frame, gain):
    """Multiply a frame's saturation by 1 + `gain`."""
    grey = frame.mean(2, keepdims=True, dtype=np.float32)
    return grey + (frame - grey) * (1 + gain)


def blur(frame, pixels):
    """Apply a Gaussian blur with a standard deviation of `pixels`."""
    return cv2.GaussianBlur(frame, (0, 0), pixels)


def noise(frame, levels):
    """Add Gaussian noise with a standard deviation of `levels`."""
    return frame + np.random.default_rng(int(1000 * levels)).standard_normal(frame.shape, np.float32) * levels


def _in_the_middle(frame, other, share):
    height, width = frame.shape[:2]
    mask = cv2.ellipse(
        np.zeros((height, width), np.float32), ((width / 2, height / 2), (width / 2.5, height / 1.5), 0), 1, -1
    )
    mask = share * cv2.blur(mask, (15, 15))[..., None]
    return frame * (1 - mask) + other * mask


_CAT = skimage.data.chelsea()


def another_subject(frame, share):
    """Blend a cat into the middle of a frame, with an opacity of `share`."""
    return _in_the_middle(frame, cv2.resize(_CAT, frame.shape[1::-1], interpolation=cv2.INTER_AREA), share)


def freeze(frames, share):
    """Freeze the picture for this fraction of the clip, at its end."""
    kept = len(frames) - round(share * len(frames))
    return [frames[min(number, kept)] for number in range(len(frames))]


def loop(frames, times):
    """Replace the clip with its beginning, repeated this many times."""
    return [frames[number % (len(frames) // times)] for number in range(len(frames))]


# Each kind of damage has its function, a mild strength, and a strength that is plain to the eye.
DAMAGE = {
    "jumps": (jumps, 0.01, 0.04),
    "flashes": (flashes, 8.0, 30.0),
    "flicker": (flicker, 2.0, 10.0),
    "hue": (creeping(cast), 12, 30),
    "saturation": (creeping(saturate), 0.5, 2),
    "blur": (creeping(blur), 1, 4),
    "noise": (creeping(noise), 8, 35),
    "subject": (creeping(another_subject), 0.5, 1),
    "freeze": (freeze, 0.35, 0.6),
    "loop": (loop, 2, 4),
}
