"""The machines that workers run on: this one, or a device behind adb or ssh."""
