# SPDX-License-Identifier: BSD-3-Clause
"""What weir-top and weir-exporter are made of."""
