#pragma once

#include "schema/declaring.h"

// Each of these declares the keys of one section of a sweep.
namespace ropewalk::declaring {

std::vector<Setting> model_settings();
std::vector<Setting> data_settings();
std::vector<Setting> position_settings();
std::vector<Setting> train_settings();
std::vector<Setting> extend_settings();
std::vector<Setting> eval_settings();
std::vector<Setting> reach_settings();
std::vector<Setting> select_settings();
std::vector<Setting> search_settings();
std::vector<Setting> resource_settings();

}  // namespace ropewalk::declaring
