// Checkpoints.
#pragma once
