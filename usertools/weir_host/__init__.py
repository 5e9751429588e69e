# SPDX-License-Identifier: BSD-3-Clause
"""What weir-check and weir-hugepages are made of."""
